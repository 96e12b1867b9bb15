"""Plain values that every layer shares. Nothing here touches disk, network or processes."""

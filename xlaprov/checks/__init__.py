"""From facts to findings, shared by install, audit, run and doctor."""

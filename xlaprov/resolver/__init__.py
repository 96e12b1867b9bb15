"""From a request, the manifest and a host to one build, or the reasons why none fits."""

"""One function per command: it finds files, calls the layers below, and stores the result."""

"""Each side of a comparison, run as a process of its own on the files of a workspace."""

"""The web page: plain files, with no build step."""

"""`Monitor`: probing a changing set of targets without end."""

"""The reports of many sandboxes as one."""

"""A guest's only way out: a name server and a TCP proxy, both under the machine's rules."""

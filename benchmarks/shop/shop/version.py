VERSION = "main"

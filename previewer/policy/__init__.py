"""What a preview may have, reach and show. Pure."""

"""Generated migrations whose verdict is known by construction. It knows no measuring code."""

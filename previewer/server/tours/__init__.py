"""A browser in a scratch machine, and its tours of an app. Reviews and comparisons use them.

browsers (the machine) -> browser -> tour (each role) -> itinerary (which page?) -> tab (one page)
The browser's requests to the app come back through `relay`, so it runs no page on the host.
"""

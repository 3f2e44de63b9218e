"""The controllers that bring what exists in line with what is wanted."""

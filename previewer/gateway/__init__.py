"""The proxy in front of every preview."""

from previewer.gateway.admission import Gateway

__all__ = ["Gateway"]

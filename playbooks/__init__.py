"""Ansible playbooks, shipped as package data."""

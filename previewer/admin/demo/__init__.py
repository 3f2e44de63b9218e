"""The demo, its sample app and its code hosts: a stand-in for GitHub, and a real Gitea."""

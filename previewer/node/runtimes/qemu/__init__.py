"""QEMU's microvm, with KVM or under emulation."""

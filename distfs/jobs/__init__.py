"""Detached jobs: runs whose coordinator is itself a task on the cluster."""

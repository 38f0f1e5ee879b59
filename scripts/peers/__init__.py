"""Times decider-wgpu and its peers in turn. docs/performance.md explains the comparisons."""

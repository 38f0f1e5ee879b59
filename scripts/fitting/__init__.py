"""The benchmark of `decider-wgpu fit`."""

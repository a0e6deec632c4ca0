"""Many runs at once: sweeps, the benchmark, and the thesis's figures."""

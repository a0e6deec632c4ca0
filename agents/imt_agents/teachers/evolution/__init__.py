"""Evolution strategies, and the policy that they train."""

"""Whether one side of a rollout is slower than the other, and whether that is engine or traffic."""

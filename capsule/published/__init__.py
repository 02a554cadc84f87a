"""Values quoted from PD-FM-BENCH. None of them was computed by capsule."""

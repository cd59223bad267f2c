"""SIMD vectors inside compiled loops, and the maths that runs on them. Knows no chemistry."""

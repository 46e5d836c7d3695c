"""The CPU back end: threads become SIMD lanes, and a gang is the lanes that run together."""

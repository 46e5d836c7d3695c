"""The processors that run kernels, behind one protocol, and the streams that order their work."""

"""The reference interpreter: runs a kernel slowly and plainly, to judge the back ends by."""

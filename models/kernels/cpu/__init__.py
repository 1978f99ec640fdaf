"""DEFT-T for scoring on a CPU: the arithmetic of `deft/`, in a few passes over memory."""

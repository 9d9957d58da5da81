"""The steps of SVC, SVR, KernelRidge and the kernel functions."""

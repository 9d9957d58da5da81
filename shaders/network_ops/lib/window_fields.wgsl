    // In each of these, `low` has the three spatial axes, slowest first.
    source_size: Axes,
    out_size: Axes,
    kernel: Axes,
    stride: Axes,
    padding: Axes,
    dilation: Axes,
    // `high` has the strides between channels, groups and images.
    source_strides: Axes,
    source: View,

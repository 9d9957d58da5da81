    targets: View,
    rows: View,
    sums: View,
    count: u32,
    outputs: u32,
    slots: u32,
    groups: u32,
    // The most that one probability may cost, which is what clipping it comes to.
    cap: f32,
    // Huber's delta, or the quantile.
    shape: f32,

    // The outputs have `size` elements, in `runs` dense runs of `run`. Each run begins `phase`
    // elements into a vec4, and reaches into `per_run` of them.
    size: u32,
    runs: u32,
    run: u32,
    phase: u32,
    per_run: u32,
    groups: u32,

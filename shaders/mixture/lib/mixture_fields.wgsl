    a: View,
    m: u32,
    k: u32,
    count: u32,
    // The vectors from a row's high half to its low one. 0 if it has none.
    low: u32,
    zero: u32,
    first_group: u32,
    groups: u32,

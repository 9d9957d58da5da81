// Reads `table`, which has five words about each feature, and then all their distinct values.

fn ranks_start(feature: u32) -> u32 {
    return table[5u * feature];
}

fn rank_bytes(feature: u32) -> u32 {
    return table[5u * feature + 1u];
}

// PADDING if no value is missing.
fn missing_rank(feature: u32) -> u32 {
    return table[5u * feature + 2u];
}

// Values whose ranks differ by more than this are never close.
fn reach_of(feature: u32) -> u32 {
    return table[5u * feature + 3u];
}

fn value_bits(feature: u32, rank: u32) -> u32 {
    return table[table[5u * feature + 4u] + rank];
}

// Whether scikit-learn takes the two for one value. It never splits between such neighbours.
fn are_close(feature: u32, low: u32, high: u32, reach: u32) -> bool {
    if high - low > reach || high == low {
        return high == low;
    }
    return high != missing_rank(feature)
        && float_of(value_bits(feature, high)) <= float_of(value_bits(feature, low)) + 1.0e-7;
}

// The sum of all entries before this one, once forest_scan has run on `sums`.
fn prefix(entry: u32) -> vec2<u32> {
    return add64(sums[entry], sums[p.blocks + entry / 1024u]);
}

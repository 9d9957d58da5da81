    // There are `lines` lines of `length` elements, in an array of (outer, length, inner).
    lines: u32,
    length: u32,
    inner: u32,
    lanes: u32,
    // Whether neighbouring threads share a line, or take neighbouring lines.
    along: u32,
    span: u32,
    spans: u32,
    groups: u32,

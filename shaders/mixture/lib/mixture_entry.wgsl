// Calls work(index) in each thread. The workgroups may be shared out over several dispatches.
@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let group = group_number(id, grid);
    if group < p.groups {
        work((p.first_group + group) * 256u + thread);
    }
}

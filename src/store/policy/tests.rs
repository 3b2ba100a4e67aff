use super::*;

const MB: usize = 1 << 20;

fn policy(vm_max_memory: usize, maxmemory: usize) -> Policy {
    let mut policy = Policy::default();
    policy.configure(&Config { vm_enabled: true, vm_max_memory, maxmemory, ..Config::default() });
    policy
}

fn readings(used: usize, file: FileState) -> Readings {
    Readings { used, keys: 5 * MB, file: Some(file), ..Readings::default() }
}

#[test]
fn only_what_is_above_the_threshold_and_not_yet_leaving_is_demanded() {
    let policy = policy(100 * MB, 0);
    let above = readings(104 * MB, FileState::Sound);
    assert_eq!(policy.demand(&above).bytes, 4 * MB + BATCH_BYTES);
    assert_eq!(policy.demand(&Readings { in_flight: 4 * MB, ..above }).bytes, 0);
    assert!(!policy.demand(&above).includes_tiny);
}

#[test]
fn writers_get_half_of_what_swapping_frees_while_it_is_behind() {
    let mut policy = policy(100 * MB, 0);
    let start = Readings { in_flight: 8 * MB, ..readings(200 * MB, FileState::Sound) };
    let mut admission_at = |used, freed: usize| {
        let after = Readings { used, ever_freed: freed as u64, ..start };
        policy.after_swapping(&start, &after, Progress::Saturated, Now::default())
    };
    assert_eq!(admission_at(200 * MB, 0), Some(Admission::Later));
    assert_eq!(admission_at(194 * MB, 10 * MB), Some(Admission::Granted));
    assert_eq!(admission_at(196 * MB, 10 * MB), Some(Admission::Later));
}

#[test]
fn writers_get_only_what_freeing_garbage_gives_back() {
    let mut policy = policy(100 * MB, 0);
    assert_eq!(policy.while_freeing_garbage(100 * MB), Admission::Granted);
    assert_eq!(policy.while_freeing_garbage(101 * MB), Admission::Later);
    assert!(policy.wants_another_check());
    for used in [110 * MB, 120 * MB] {
        let behind = Readings { in_flight: 8 * MB, ..readings(used, FileState::Sound) };
        policy.after_swapping(&behind, &behind, Progress::Saturated, Now::default());
        assert_eq!(policy.while_freeing_garbage(110 * MB), Admission::Granted);
        assert_eq!(policy.while_freeing_garbage(111 * MB), Admission::Later);
    }
}

#[test]
fn a_request_is_mapped_only_if_the_bound_needs_that_and_the_disk_is_sound() {
    let mut policy = policy(20 * MB, 0);
    let mut place =
        |bytes, file| policy.place_request(bytes, &readings(5 * MB + bytes, file), Now::default());
    assert_eq!(place(30 * MB, FileState::Sound), RequestPlace::Ram);
    assert_eq!(place(48 * MB, FileState::Sound), RequestPlace::MappedFile);
    assert_eq!(place(48 * MB, FileState::Retrying), RequestPlace::Ram);
    assert_eq!(place(49 * MB, FileState::Sound), RequestPlace::Ram);
}

#[test]
fn a_failing_disk_first_slows_writers_and_then_costs_only_resident_keys() {
    let mut policy = policy(50 * MB, 100 * MB);
    let retrying = readings(101 * MB, FileState::Retrying);
    let answer = policy.after_swapping(&retrying, &retrying, Progress::Exhausted, Now::default());
    assert_eq!(answer, Some(Admission::Later));
    let failing = readings(101 * MB, FileState::Failing);
    assert_eq!(
        policy.after_swapping(&failing, &failing, Progress::Exhausted, Now::default()),
        None
    );
    assert_eq!(policy.eviction(&failing, 0, Now::default()), Eviction::Evict(Among::Resident));
    let full = readings(101 * MB, FileState::Full);
    assert_eq!(policy.eviction(&full, 0, Now::default()), Eviction::Evict(Among::All));
}

#[test]
fn while_the_file_takes_values_only_keys_cause_eviction() {
    let mut policy = policy(50 * MB, 100 * MB);
    let big_request = readings(500 * MB, FileState::Sound);
    assert_eq!(
        policy.eviction(&big_request, 0, Now::default()),
        Eviction::Stop(Admission::Granted)
    );
    let many_keys = Readings { keys: 101 * MB, ..big_request };
    assert_eq!(policy.eviction(&many_keys, 0, Now::default()), Eviction::Evict(Among::All));
}

#[test]
fn a_value_stays_if_there_is_room_or_it_is_in_frequent_use() {
    let policy = policy(100 * MB, 0);
    let keeps = |used, last_used| policy.keeps(used, Tick(last_used), Tick(0), Tick(1000));
    assert!(keeps(90 * MB, 0) && keeps(99 * MB, 990));
    assert!(!keeps(99 * MB, 500));
}

#[test]
fn keys_are_named_only_when_they_alone_exceed_the_limit() {
    let are_named = |keys| {
        let mut policy = policy(100 * MB, 0);
        policy.note_heap(Heap { used: 90 * MB, holes: 0, overhead: 60 * MB }, Now::default());
        let readings = Readings { keys, ..readings(110 * MB, FileState::Sound) };
        policy.after_swapping(&readings, &readings, Progress::Exhausted, Now::default());
        policy.do_keys_exceed_limit()
    };
    assert!(are_named(105 * MB) && !are_named(95 * MB));
}

#[test]
fn buffers_get_free_ram_and_then_only_what_swapping_has_made_room_for() {
    let policy = policy(1600 * MB, 0);
    let budget = |used, buffers| policy.buffer_budget(used * MB, buffers * MB) / MB;
    assert_eq!([budget(600, 100), budget(1600, 20), budget(1600, 100)], [1100, 28, 100]);
    assert_eq!([budget(1620, 20), budget(1628, 20), budget(1700, 20)], [12, 8, 3]);
}

fn heap(used: usize, holes: usize) -> Heap {
    Heap { used: used * MB, holes: holes * MB, overhead: 10 * MB }
}

#[test]
fn new_holes_never_lower_the_threshold_and_are_compacted_once_they_matter() {
    let mut policy = policy(1000 * MB, 0);
    policy.note_heap(heap(975, 30), Now::default());
    let threshold = policy.threshold();
    assert!(threshold > 970 * MB && !policy.wants_compaction());
    policy.note_heap(heap(975, 50), Now::default());
    assert_eq!((policy.threshold(), policy.wants_compaction()), (threshold, true));
}

#[test]
fn holes_that_compaction_leaves_are_made_up_for_and_tried_again_only_later() {
    let mut policy = policy(100 * MB, 0);
    let mut now = Now::default();
    policy.note_heap(heap(100, 50), now);
    policy.note_compacted(100 * MB);
    policy.note_heap(heap(100, 50), now);
    assert_eq!((policy.wants_compaction(), policy.threshold() / MB), (false, 56));
    now.steady_nanos += crate::vm::tuning::RECOMPACT_MILLIS * 1_000_000;
    policy.note_heap(heap(56, 50), now);
    assert!(policy.wants_compaction());
}

#[test]
fn writers_wait_for_a_compaction_only_while_rss_outgrows_it() {
    let mut policy = policy(100 * MB, 0);
    let calm = readings(90 * MB, FileState::Sound);
    let mut admission_at = |holes| {
        policy.note_heap(heap(90, holes), Now::default());
        policy.after_swapping(&calm, &calm, Progress::Enough, Now::default())
    };
    assert_eq!(admission_at(30), None);
    assert_eq!(admission_at(40), Some(Admission::Later));
    assert_eq!(admission_at(30), None);
}

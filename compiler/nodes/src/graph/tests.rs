use super::*;
use crate::abi::{NO_CURSOR, flags};

/// Each line is a name, then a node in the IR's text form.
fn link(lines: &[impl AsRef<str>]) -> Result<Graph, LinkError> {
    Graph::link(lines.iter().map(|line| {
        let (name, text) = line.as_ref().split_once(' ').unwrap();
        Node { name: name.into(), info: Arc::new(text.parse().unwrap()), is_mesh: false }
    }))
}

fn refusal(lines: &[&str]) -> String {
    link(lines).err().expect("the graph is refused").to_string()
}

fn levels(graph: &Graph) -> Vec<(String, u32)> {
    graph.queues().iter().enumerate().map(|(at, queue)| (graph.node_of(at).0.to_string(), queue.level)).collect()
}

#[test]
fn a_node_lies_below_its_deepest_feeder_and_a_sharer_beside_its_source() {
    let graph = link(&[
        "leaf node",
        r#"watch node shares="split",0"#,
        r#"split node recursions=1 enqueues "split" only=0 enqueues "leaf" only=0"#,
        r#"root node enqueues "split" only=0 enqueues "leaf" only=0"#,
    ]);
    let expected = [("root", 1), ("split", 2), ("watch", 2), ("split", 3), ("watch", 3), ("leaf", 4)];
    assert_eq!(levels(&graph.unwrap()), expected.map(|(name, level)| (format!("{name}[0]"), level)));
}

#[test]
fn the_last_recursion_has_no_route_to_itself_and_so_costs_no_room() {
    let graph = link(&[r#"a node recursions=1 enqueues "a" only=0 limit=4 burst=4"#]).unwrap();
    let (words, routes) = graph.tables();
    let route = |queue: usize| words[routes[queue] as usize / 4..][..2].to_vec();
    assert_eq!([route(0), route(1)], [[1, graph.state(1)], [0, NO_CURSOR]]);
    assert_eq!(Vec::from_iter(graph.queues().iter().map(|queue| queue.flags)), [flags::PRODUCES, 0]);
}

#[test]
fn an_array_reaches_past_its_declared_end_unless_that_makes_a_cycle() {
    let start = r#"start node enqueues "a" end=1"#;
    let reaches = |last| link(&[start, "a node", last]).unwrap().edges.of(2).count();
    assert_eq!([reaches("a node index=5"), reaches(r#"a node index=5 enqueues "start" only=0"#)], [2, 1]);
}

#[test]
fn refusals_name_the_node_and_the_cause() {
    let cases: [(&[&str], _); 9] = [
        (&["a node index=3", "a node index=3"], "there are two nodes called a[3]"),
        (&[r#"a node enqueues "b" end=3"#, "b node", "b node index=2"], "a[0] enqueues for b[1], which is not in"),
        (&[r#"a node shares="b",1"#], "a[0] shares the input of b[1], which is not in"),
        (&[r#"a node enqueues "b" payload=8,4"#, "b node payload=12,4"], "b[0], but their payloads differ: 8 bytes"),
        (&[r#"a node enqueues "a" only=0"#], "a[0] enqueues for itself"),
        (&[r#"a node enqueues "b""#, r#"b node enqueues "c""#, r#"c node enqueues "b""#], "b[0] -> c[0]"),
        (&[r#"a node recursions=4294967295 enqueues "a""#], "a[0] is at depth 4294967296"),
        (&[r#"a node enqueues "b" only=0"#, r#"b node shares="c",0"#, "c node"], "b[0], which has no input of its own"),
        (&[r#"a node enqueues "b" sparse"#, "b node index=4000000000"], "for b[4000000000], and a node array has"),
    ];
    for (lines, expected) in cases {
        assert!(refusal(lines).contains(expected), "{}", refusal(lines));
    }
}

#[test]
fn depth_counts_recursion() {
    let chain = |recursions| [format!(r#"a node recursions={recursions} enqueues "a" enqueues "b""#), "b node".into()];
    assert_eq!(link(&chain(30)).unwrap().queues().last().unwrap().level, MAX_DEPTH);
    assert_eq!(link(&chain(31)).err(), Some(LinkError::TooDeep { node: "b[0]".into(), depth: 33 }));
}

#[test]
fn every_scratch_size_holds_its_layout() {
    let lines = [
        r#"a node launch=dynamic,9,9,9,0,3,4 payload=12,4 enqueues "b" payload=20,4 limit=7 burst=7"#,
        "b node payload=20,4",
    ];
    let graph = link(&lines).unwrap();
    let ScratchSizes { min, max, granularity } = graph.scratch_sizes();
    assert!(graph.scratch_layout(min - 1).is_none());
    for bytes in [min, min + granularity - 1, min + 77 * granularity, max] {
        let (layout, last) = (graph.scratch_layout(bytes).unwrap(), graph.queues()[1]);
        assert_eq!(u64::from(layout.units), 1 + (bytes - min) / granularity);
        assert!(u64::from(layout.payloads + (last.units_before + last.unit_bytes) * layout.units + 7 * 20) <= bytes);
    }
}

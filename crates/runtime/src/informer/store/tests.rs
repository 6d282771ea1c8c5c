use serde_json::json;

use super::*;

type Log = Arc<Mutex<Vec<String>>>;

fn store() -> (Store<String>, Log) {
    let log = Log::default();
    let reader: Reader<String> = Arc::new(|object| match object["data"].as_str() {
        Some("foreign") => Reading::Skip,
        Some(data) => Reading::Keep(data.to_owned()),
        None => Reading::Unreadable("no data".into()),
    });
    let events = log.clone();
    let handler = Box::new(move |event: Event<String>| {
        if let Event::Changed { name, old, new, .. } = event {
            events.lock().push(format!("{} {old:?} {new:?}", name.name).replace('"', ""));
        }
    });
    (Store::new(reader, handler, Budget::new(1 << 20), None), log)
}

fn object(name: &str, version: u64, data: impl Into<Value>) -> Vec<u8> {
    let data: Value = data.into();
    json!({"metadata": {"name": name, "resourceVersion": version.to_string()}, "data": data}).to_string().into()
}

fn head(json: &[u8]) -> Head {
    Head::read(json).unwrap()
}

async fn begin(store: &Store<String>, items: &[Vec<u8>]) -> Listing<String> {
    let mut listing = store.begin_list(Arc::new(ApiResource::new("v1", "Thing", "things", false))).await;
    for item in items {
        store.list_item(&mut listing, head(item), item).await;
    }
    listing
}

async fn list(store: &Store<String>, version: u64, items: &[Vec<u8>]) {
    store.finish_list(begin(store, items).await, &version.to_string(), None).await;
    store.set_status(CacheStatus::Synced).await;
}

async fn watch(store: &Store<String>, json: &[u8]) {
    store.observed(head(json), json).await;
}

fn get(store: &Store<String>, name: &str) -> String {
    match store.get(&Name::new("", name)) {
        Presence::Present(data) => data.to_string(),
        Presence::Absent => "absent".into(),
        Presence::Unknown(_) => "unknown".into(),
    }
}

#[tokio::test]
async fn nothing_is_absent_before_a_whole_list_or_after_a_failure() {
    let (store, _) = store();
    let listing = begin(&store, &[object("a", 1, "x")]).await;
    assert_eq!([get(&store, "a"), get(&store, "b")], ["unknown", "unknown"]);
    store.finish_list(listing, "1", None).await;
    store.set_status(CacheStatus::Synced).await;
    assert_eq!([get(&store, "a"), get(&store, "b")], ["x", "absent"]);
    store.set_status(CacheStatus::Failing { reason: "cut".into(), refused: false }).await;
    assert_eq!([get(&store, "a"), get(&store, "b")], ["unknown", "unknown"]);
}

#[tokio::test]
async fn a_closed_cache_stays_unknown() {
    let (store, _) = store();
    store.close();
    list(&store, 1, &[]).await;
    assert_eq!(get(&store, "a"), "unknown");
}

#[tokio::test]
async fn a_relist_reports_exactly_what_changed_meanwhile() {
    let (store, log) = store();
    list(&store, 3, &[object("a", 1, "x"), object("b", 2, "x"), object("c", 3, "x")]).await;
    log.lock().clear();
    list(&store, 9, &[object("a", 1, "x"), object("b", 8, "y")]).await;
    assert_eq!(*log.lock(), ["b Some(x) Some(y)", "c Some(x) None"]);
}

#[tokio::test]
async fn one_unreadable_object_is_unknown_alone() {
    let (store, _) = store();
    let deep = format!(r#"{{"metadata":{{"name":"deep"}},"data":{}{}}}"#, "[".repeat(500), "]".repeat(500));
    list(&store, 2, &[object("a", 1, "x"), object("odd", 2, 7), deep.into()]).await;
    assert_eq!([get(&store, "a"), get(&store, "odd"), get(&store, "deep")], ["x", "unknown", "unknown"]);
}

#[tokio::test]
async fn a_lagging_watch_does_not_undo_our_write() {
    let (store, log) = store();
    list(&store, 1, &[]).await;
    store.wrote(&object("a", 5, "ours"));
    watch(&store, &object("a", 3, "older")).await;
    store.vanished(head(&object("a", 4, "older"))).await;
    watch(&store, &object("a", 5, "ours")).await;
    assert_eq!(*log.lock(), ["a None Some(ours)"]);
    watch(&store, &object("a", 6, "newer")).await;
    assert_eq!(get(&store, "a"), "newer");
}

#[tokio::test]
async fn a_late_reply_does_not_bring_back_what_the_watch_saw_go() {
    let (store, _) = store();
    list(&store, 1, &[]).await;
    watch(&store, &object("a", 2, "ours")).await;
    store.vanished(head(&object("a", 3, "ours"))).await;
    store.wrote(&object("a", 2, "ours"));
    assert_eq!(get(&store, "a"), "absent");
}

#[tokio::test]
async fn what_we_delete_or_release_is_absent_at_once_and_leaves_no_trace() {
    let (store, _) = store();
    list(&store, 2, &[object("a", 1, "x"), object("b", 2, "x")]).await;
    store.deleted(&Name::new("", "a"), "1");
    store.wrote(&object("b", 4, "foreign"));
    assert_eq!([get(&store, "a"), get(&store, "b")], ["absent", "absent"]);
    store.vanished(head(&object("a", 3, "x"))).await;
    store.vanished(head(&object("b", 4, "x"))).await;
    assert!(store.state.read().slots.is_empty());
}

#[tokio::test]
async fn a_write_made_during_a_list_outlives_it_but_a_rebuilt_cluster_forgets_older_ones() {
    let (store, _) = store();
    list(&store, 10, &[]).await;
    let listing = begin(&store, &[]).await;
    store.wrote(&object("a", 12, "ours"));
    store.finish_list(listing, "11", None).await;
    assert_eq!(get(&store, "a"), "ours");
    list(&store, 2, &[]).await;
    assert_eq!(get(&store, "a"), "absent");
}

#[tokio::test]
async fn an_entry_counts_against_the_budget_for_as_long_as_it_is_cached() {
    let (store, _) = store();
    let (budget, large) = (store.budget.clone(), "x".repeat(100_000));
    let entries = || budget.used() / large.len();
    list(&store, 2, &[object("a", 1, &*large), object("b", 2, &*large)]).await;
    watch(&store, &object("a", 3, &*large)).await;
    assert_eq!(entries(), 2);
    let unfinished = begin(&store, &[object("a", 3, &*large)]).await;
    assert_eq!(entries(), 3);
    drop(unfinished);
    store.vanished(head(&object("b", 4, ""))).await;
    assert_eq!(entries(), 1);
    drop(store);
    assert_eq!(budget.used(), 0);
}

#[test]
fn fuzz_a_head_names_the_object_that_a_whole_reading_does() {
    muster_fuzz::bytes(&[r#"{"metadata":{"name":"a","namespace":"b","resourceVersion":"7"}}"#], |line| {
        let both = Head::read(line).zip(serde_json::from_slice::<serde_json::Value>(line).ok());
        both.inspect(|(head, whole)| {
            assert!(whole["metadata"]["name"].as_str().is_none_or(|it| it == &*head.name.name))
        })
        .is_some()
    });
}

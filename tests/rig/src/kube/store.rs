//! The mock's objects with their resource versions, and the lists and watches over them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::selector::{FIELDS, Selector};
use crate::http::text;

/// How many changes a watch can resume over. A real server's cache is bounded too.
const HISTORY: usize = 5000;

/// One version of an object. It is kept as text, because ten thousand parsed pods would take a gigabyte.
struct Stored {
    json: String,
    /// Only the fields that a selector can ask about.
    index: Value,
}

/// A change, with the object's previous version. A removed object has its last state in `after`.
struct Change {
    version: u64,
    before: Option<Arc<Stored>>,
    after: Arc<Stored>,
    removed: bool,
}

pub(super) struct Watch {
    pub selector: Selector,
    pub lines: UnboundedSender<io::Result<String>>,
    pub wants_bookmarks: bool,
    /// The connection stays open, and nothing more is ever sent on it.
    pub stalled: bool,
}

impl Watch {
    /// A real server writes the type before the object, and clients rely on that order.
    fn send(&self, kind: &str, object: &str) {
        if !self.stalled {
            let _ = self.lines.send(Ok(format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")));
        }
    }

    /// An object that enters or leaves the selection looks added or deleted.
    fn send_change(&self, change: &Change) {
        let was_selected = change.before.as_ref().is_some_and(|before| self.selector.selects(&before.index));
        let kind = match (was_selected, !change.removed && self.selector.selects(&change.after.index)) {
            (false, false) => return,
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
        };
        self.send(kind, &change.after.json);
    }

    fn send_expiry(&self) {
        self.send("ERROR", &status(410, "too old resource version").to_string());
    }
}

#[derive(Default)]
pub(super) struct Store {
    version: u64,
    /// The objects by UID.
    objects: HashMap<String, Arc<Stored>>,
    history: VecDeque<Change>,
    /// The rest of each list that is being read in pages, with the version at which it began.
    unread_pages: HashMap<String, (u64, VecDeque<Arc<Stored>>)>,
    pub watches: BTreeMap<u64, Watch>,
    /// While this is set, watches are told nothing.
    pub muted: bool,
    serial: u64,
}

impl Store {
    /// No real list has the version 0, from which a watch would begin wherever the server likes.
    pub fn new() -> Self {
        Self { version: 1, ..Self::default() }
    }

    pub fn get(&self, uid: &str) -> Option<Value> {
        self.objects.get(uid).map(|stored| parse(stored))
    }

    /// Returns the objects whose selectable fields fit, in the order of their last change.
    pub fn find(&self, fits: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut found = Vec::from_iter(self.objects.values().filter(|it| fits(&it.index)).map(|it| parse(it)));
        found.sort_by_key(|object| text(&object["metadata"]["resourceVersion"]).parse::<u64>().ok());
        found
    }

    pub fn count(&self, fits: impl Fn(&Value) -> bool) -> usize {
        self.objects.values().filter(|stored| fits(&stored.index)).count()
    }

    /// Stores an object under its UID, which is made up if it has none. Returns the object as it is stored.
    pub fn put(&mut self, object: Value) -> Value {
        self.record(object, false)
    }

    pub fn remove(&mut self, object: Value) -> Value {
        self.record(object, true)
    }

    fn record(&mut self, mut object: Value, removed: bool) -> Value {
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = json!(self.next_version().to_string());
        if metadata["uid"].is_null() {
            metadata["uid"] = json!(format!("{:08x}-0000-4000-8000-{:012x}", fastrand::u32(..), self.version));
        }
        let uid = text(&metadata["uid"]).to_owned();
        self.record_text(uid, object.to_string(), index_of(&object), removed);
        object
    }

    pub fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    /// `json` has the version that `next_version` has just given, and `index` the fields that selectors ask about.
    pub fn record_text(&mut self, uid: String, json: String, index: Value, removed: bool) {
        let after = Arc::new(Stored { json, index });
        let before = if removed { self.objects.remove(&uid) } else { self.objects.insert(uid, after.clone()) };
        let change = Change { version: self.version, before, after, removed };
        self.watches.values().filter(|_| !self.muted).for_each(|watch| watch.send_change(&change));
        self.history.push_back(change);
        self.history.drain(..self.history.len().saturating_sub(HISTORY));
    }

    /// Returns one page of a list, or `None` if the `continue` token has expired. Every page shows the objects as they
    /// were at the first.
    pub fn page(&mut self, selector: &Selector, limit: Option<usize>, token: Option<&str>) -> Option<String> {
        let (version, mut unread) = match token {
            Some(token) => self.unread_pages.remove(token)?,
            None => (self.version, self.selected(selector).into()),
        };
        let page = Vec::from_iter(unread.drain(..limit.unwrap_or(usize::MAX).min(unread.len())));
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if !unread.is_empty() {
            self.serial += 1;
            metadata["continue"] = json!(self.serial.to_string());
            self.unread_pages.insert(self.serial.to_string(), (version, unread));
        }
        let items = Vec::from_iter(page.iter().map(|stored| stored.json.as_str())).join(",");
        let api_version = &selector.target.api_version;
        Some(format!(r#"{{"kind":"List","apiVersion":"{api_version}","metadata":{metadata},"items":[{items}]}}"#))
    }

    /// A real server lists by namespace and name.
    fn selected(&self, selector: &Selector) -> Vec<Arc<Stored>> {
        let mut found = Vec::from_iter(self.objects.values().filter(|it| selector.selects(&it.index)).cloned());
        found.sort_by_cached_key(|it| ["namespace", "name"].map(|field| it.index["metadata"][field].to_string()));
        found
    }

    /// Starts a watch after the version `since`, or else with every object as if it had just been added. Returns its id.
    pub fn watch(&mut self, watch: Watch, since: Option<u64>) -> u64 {
        self.serial += 1;
        let oldest = self.history.front().map_or(self.version, |change| change.version - 1);
        match since {
            _ if self.muted => {}
            Some(since) if since < oldest => {
                watch.send_expiry();
                return self.serial;
            }
            Some(since) => self.history.iter().filter(|it| it.version > since).for_each(|it| watch.send_change(it)),
            None => self.selected(&watch.selector).iter().for_each(|stored| watch.send("ADDED", &stored.json)),
        }
        self.watches.retain(|_, watch| !watch.lines.is_closed());
        self.watches.insert(self.serial, watch);
        self.serial
    }

    /// Ends a watch whose time is up. A real server sends a bookmark just before that.
    pub fn time_out(&mut self, id: u64) {
        for (_, watch) in self.watches.extract_if(id..=id, |_, watch| !watch.stalled) {
            let metadata = json!({"resourceVersion": self.version.to_string()});
            let bookmark =
                json!({"kind": "Bookmark", "apiVersion": watch.selector.target.api_version, "metadata": metadata});
            if watch.wants_bookmarks && !self.muted {
                watch.send("BOOKMARK", &bookmark.to_string());
            }
        }
    }

    /// Forgets all history, so that every watch and every unfinished list must start again.
    pub fn compact(&mut self) {
        self.version += 1;
        self.history.clear();
        self.unread_pages.clear();
        std::mem::take(&mut self.watches).values().for_each(Watch::send_expiry);
    }

    /// Breaks the connections of these watches, with no proper end to the response.
    pub fn break_watches(&mut self, chosen: impl Fn(&Watch) -> bool) {
        for (_, watch) in self.watches.extract_if(.., |_, watch| chosen(watch)) {
            let _ = watch.lines.send(Err(io::ErrorKind::ConnectionAborted.into()));
        }
    }
}

pub(super) fn status(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "message": message, "code": code})
}

fn parse(stored: &Stored) -> Value {
    serde_json::from_str(&stored.json).expect("the store wrote it")
}

fn index_of(object: &Value) -> Value {
    let mut index = Value::Null;
    for pointer in FIELDS.iter().chain(&["/apiVersion", "/kind", "/metadata/labels"]) {
        if let Some(value) = object.pointer(pointer) {
            *pointer.split('/').skip(1).fold(&mut index, |parent, key| &mut parent[key]) = value.clone();
        }
    }
    index
}

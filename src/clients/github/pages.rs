//! Reads GitHub's lists page by page, so that neither a page that is too large nor one odd entry hides the rest.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::client::{Api, Call, MAX_PAGES};
use super::response::{ApiError, Reply, Tagged};

/// The sizes of a page, from GitHub's largest down. Each divides the one before it, so that a page can be replaced by
/// smaller ones that begin at the same entry.
const SIZES: [u32; 5] = [100, 50, 25, 5, 1];

/// Where a page begins in its list, and how many entries it may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub offset: u32,
    size: u32,
}

impl Cursor {
    pub const START: Self = Self { offset: 0, size: SIZES[0] };
    /// For a list of which only the first few entries are likely to be needed. GitHub answers sooner for fewer.
    pub const SHORT_START: Self = Self { offset: 0, size: SIZES[2] };

    pub fn next(self) -> Option<Self> {
        Some(Self { offset: self.offset + self.size, ..self }).filter(|next| next.offset / next.size < MAX_PAGES)
    }

    fn smaller(self) -> Option<Self> {
        SIZES.into_iter().find(|size| *size < self.size).map(|size| Self { size, ..self })
    }
}

pub struct Page<T> {
    pub entries: Vec<T>,
    /// The error for an entry that is left out because it cannot be read.
    pub unreadable: Option<ApiError>,
    /// The page that was read, which may be smaller than the one that was asked for.
    pub cursor: Cursor,
    pub next: Option<Cursor>,
}

/// One of GitHub's lists.
pub(super) struct List<'a> {
    /// The path, with any filters as its query.
    pub path: String,
    /// The field of the body that holds the entries, unless the body is a bare array.
    pub key: Option<&'a str>,
    pub needs: &'a str,
}

impl List<'_> {
    fn parse<T: DeserializeOwned>(&self, reply: &Reply, cursor: Cursor) -> Result<Page<T>, ApiError> {
        let unreadable =
            |why| Some(ApiError::Permanent(format!("{} has an entry that cannot be read: {why}", reply.call)));
        if reply.is_too_large() {
            let unreadable = unreadable("it is larger than 4 MiB".into());
            return Ok(Page { entries: Vec::new(), unreadable, cursor, next: cursor.next() });
        }
        let raw: Vec<&RawValue> = match self.key {
            None => reply.json()?,
            Some(key) => {
                let entries = reply.json::<BTreeMap<String, &RawValue>>()?.remove(key);
                entries
                    .and_then(|entries| serde_json::from_str(entries.get()).ok())
                    .ok_or_else(|| reply.not_the_api())?
            }
        };
        let next = cursor.next().filter(|_| reply.has_next_page());
        let mut page = Page { entries: Vec::new(), unreadable: None, cursor, next };
        for entry in raw {
            match serde_json::from_str(entry.get()) {
                Ok(entry) => page.entries.push(entry),
                Err(error) => page.unreadable = unreadable(error.to_string().chars().take(200).collect::<String>()),
            }
        }
        Ok(page)
    }
}

impl Api {
    /// Returns one page, or None if `etag` still matches.
    pub(super) async fn poll_page<T: DeserializeOwned>(
        &self,
        list: &List<'_>,
        cursor: Cursor,
        etag: Option<&str>,
    ) -> Result<Option<Tagged<Page<T>>>, ApiError> {
        self.read_page(list, cursor, etag, true).await
    }

    /// Returns one page with all its entries.
    pub(super) async fn page<T: DeserializeOwned>(&self, list: &List<'_>, cursor: Cursor) -> Result<Page<T>, ApiError> {
        let page = self.read_page(list, cursor, None, false).await?.ok_or_else(ApiError::unexpected_304)?.content;
        page.unreadable.clone().map_or(Ok(page), Err)
    }

    /// A run carries its commit's whole message, so a page of runs can pass the limit on a reply. The first part of
    /// such a page is returned in its place.
    async fn read_page<T: DeserializeOwned>(
        &self,
        list: &List<'_>,
        mut cursor: Cursor,
        mut etag: Option<&str>,
        is_a_poll: bool,
    ) -> Result<Option<Tagged<Page<T>>>, ApiError> {
        loop {
            let separator = if list.path.contains('?') { '&' } else { '?' };
            let (size, number) = (cursor.size, cursor.offset / cursor.size + 1);
            let path = format!("{}{separator}per_page={size}&page={number}", list.path);
            let reply = self.request(&Call { etag, is_a_poll, ..Call::get(&path, list.needs) }).await?;
            match cursor.smaller().filter(|_| reply.is_too_large()) {
                Some(smaller) => (cursor, etag) = (smaller, None),
                None => return reply.if_changed(|reply| list.parse(reply, cursor)),
            }
        }
    }
}

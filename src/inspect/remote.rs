//! Asks a running server what only it knows.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use indicatif::ProgressBar;
use redis::{FromRedisValue, InfoDict};

use super::error::{Error, Result, ServerError};
use super::image::Image;
use super::login::Connection;
use super::output::{Key, counter};
use crate::keyspace::PARTS_DATABASE;
use crate::rdb;
use crate::swapfile::{Geometry, Location, Run, Runs};
use crate::values::parts::PartId;
use crate::values::{Kind, Parts, Value};

/// A key's record, or that of one of its parts.
#[derive(Clone)]
pub struct Live {
    pub database: usize,
    pub key: Key,
    pub kind: Kind,
    pub part: Option<PartId>,
    /// Otherwise its value is in RAM too. Only a server knows.
    pub is_swapped: Option<bool>,
    pub location: Location,
}

/// One extent in the replies of DEBUG EXTENT and EXTENTS.
type Description = (Vec<u8>, String, bool, u32, Vec<u64>);

pub struct Remote {
    connection: Connection,
}

impl Remote {
    pub fn new(connection: Connection) -> Self {
        Self { connection }
    }

    pub fn swap_file(&mut self) -> Result<PathBuf> {
        let path = self.info()?.get::<String>("vm_swap_file").map(PathBuf::from);
        match path.ok_or_else(|| self.error(ServerError::Reply))? {
            path if matches!(path.try_exists(), Ok(false)) => {
                Err(self.error(ServerError::FileElsewhere(path)))
            }
            path => Ok(path),
        }
    }

    /// Whether any of these databases has the key. `None` if the server will not say.
    pub fn has_key(&mut self, databases: &[usize], key: &Key) -> Option<bool> {
        for database in databases {
            self.ask::<()>(redis::cmd("SELECT").arg(database)).ok()?;
            if self.ask(redis::cmd("EXISTS").arg(&*key.0)).ok()? {
                return Some(true);
            }
        }
        Some(false)
    }

    pub fn info(&mut self) -> Result<InfoDict> {
        let info: InfoDict = self.ask(&redis::cmd("INFO"))?;
        if info.contains_key(&"vm_state") { Ok(info) } else { Err(self.error(ServerError::NoVm)) }
    }

    /// The databases that have keys. Fails unless `image` is this server's file.
    pub fn databases(&mut self, image: &Image) -> Result<Vec<usize>> {
        let info = self.info()?;
        let theirs = ["vm_swap_file_inode", "vm_conf_page_size"];
        let ours = [image.metadata.ino(), image.geometry.page_size];
        if theirs.map(|field| info.get(field)) != ours.map(Some) {
            return Err(self.error(ServerError::OtherFile));
        }
        let mut databases: Vec<_> =
            info.keys().filter_map(|field| field.strip_prefix("db")?.parse().ok()).collect();
        databases.sort_unstable();
        Ok(databases)
    }

    /// Every extent that stays live throughout, of all keys or of those with one name.
    pub fn extents(&mut self, image: &Image, key: Option<&Key>) -> Result<Vec<Live>> {
        let (mut all, bar) = (Vec::new(), counter("Asking the server"));
        let geometry = image.geometry;
        for database in self.databases(image)? {
            let found = match key {
                Some(key) => Vec::from_iter(self.extent(database, &key.0, geometry)?),
                None => {
                    self.scan(redis::cmd("DEBUG").arg("EXTENTS"), database, None, geometry, &bar)?
                }
            };
            for live in found {
                if !live.location.runs.as_slice().is_empty() {
                    all.push(live);
                    continue;
                }
                let key = Some(&live.key);
                for part in
                    self.scan(redis::cmd("DEBUG").arg("PARTS"), database, key, geometry, &bar)?
                {
                    all.push(self.as_part_of(&live, part)?);
                }
            }
        }
        Ok(all)
    }

    /// Where the key or the part of `earlier` has its record now, if it has one.
    pub fn current(&mut self, earlier: &Live, geometry: Geometry) -> Result<Option<Live>> {
        let Some(id) = earlier.part else {
            let live = self.extent(earlier.database, &earlier.key.0, geometry)?;
            return Ok(live.filter(|live| !live.location.runs.as_slice().is_empty()));
        };
        let part = self.extent(PARTS_DATABASE, &id.key(), geometry)?;
        part.map(|part| self.as_part_of(earlier, part)).transpose()
    }

    /// Has the server read a value. Only it can put together one that is in parts.
    pub fn value(&mut self, database: usize, key: &Key) -> Result<Option<Value>> {
        self.ask::<()>(redis::cmd("SELECT").arg(database))?;
        let payload: Option<Vec<u8>> = self.ask(redis::cmd("DUMP").arg(&*key.0))?;
        let value = payload.map(|payload| rdb::restore_payload(&payload, &mut Parts::none(), None));
        value.transpose().map_err(|_| self.error(ServerError::Reply))
    }

    fn as_part_of(&self, value: &Live, part: Live) -> Result<Live> {
        let id = PartId::from_key(&part.key.0).ok_or_else(|| self.error(ServerError::Reply))?;
        Ok(Live {
            part: Some(id),
            is_swapped: part.is_swapped,
            location: part.location,
            ..value.clone()
        })
    }

    /// Follows the cursor of `command` to its end.
    fn scan(
        &mut self,
        command: &redis::Cmd,
        database: usize,
        key: Option<&Key>,
        geometry: Geometry,
        bar: &ProgressBar,
    ) -> Result<Vec<Live>> {
        let (mut all, mut cursor) = (Vec::new(), 0);
        loop {
            let (next, page): (u64, Vec<Description>) =
                self.ask(command.clone().arg(database).arg(key.map(|key| &*key.0)).arg(cursor))?;
            bar.inc(page.len() as u64);
            for description in page {
                all.push(self.understand(database, description, geometry)?);
            }
            cursor = next;
            if cursor == 0 {
                return Ok(all);
            }
        }
    }

    fn extent(&mut self, database: usize, key: &[u8], geometry: Geometry) -> Result<Option<Live>> {
        let found: Option<Description> =
            self.ask(redis::cmd("DEBUG").arg("EXTENT").arg(database).arg(key))?;
        found.map(|description| self.understand(database, description, geometry)).transpose()
    }

    fn understand(
        &self,
        database: usize,
        description: Description,
        geometry: Geometry,
    ) -> Result<Live> {
        let (key, kind, is_swapped, stamp, numbers) = description;
        let runs = numbers.as_chunks().0.iter().map(|&[first, count]| Run { first, count });
        let runs = match &numbers[..] {
            &[first, count] => Runs::One(Run { first, count }),
            _ => Runs::Several(runs.collect()),
        };
        let fits =
            |run: &Run| run.first < geometry.pages && run.count <= geometry.pages - run.first;
        let kind = Kind::from_name(kind.as_bytes()).filter(|_| runs.as_slice().iter().all(fits));
        let kind = kind.ok_or_else(|| self.error(ServerError::Reply))?;
        let location = Location { runs, stamp, value_bytes: 0 };
        Ok(Live {
            database,
            key: Key(key.into()),
            kind,
            part: None,
            is_swapped: Some(is_swapped),
            location,
        })
    }

    fn ask<T: FromRedisValue>(&mut self, command: &redis::Cmd) -> Result<T> {
        self.connection.ask(command).map_err(|error| self.error(error.into()))
    }

    fn error(&self, cause: ServerError) -> Error {
        Error::Server { address: self.connection.name.clone(), cause }
    }
}

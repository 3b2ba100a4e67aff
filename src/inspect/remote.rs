//! Asks a running server what only it knows.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use redis::{FromRedisValue, InfoDict};

use super::error::{Error, Result, ServerError};
use super::image::Image;
use super::login::Connection;
use super::output::{Key, counter};
use crate::swapfile::{Geometry, Location, Run, Runs};
use crate::values::Kind;

/// A key that has pages, as the server says.
pub struct Live {
    pub database: usize,
    pub key: Key,
    pub kind: Kind,
    /// Otherwise its value is in RAM too.
    pub is_swapped: bool,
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
        let theirs = ["vm_swap_file_inode", "vm_conf_page_size", "vm_conf_pages"];
        let ours = [image.metadata.ino(), image.geometry.page_size, image.geometry.pages];
        if theirs.map(|field| info.get(field)) != ours.map(Some) {
            return Err(self.error(ServerError::OtherFile));
        }
        let mut databases: Vec<_> =
            info.keys().filter_map(|field| field.strip_prefix("db")?.parse().ok()).collect();
        databases.sort_unstable();
        Ok(databases)
    }

    /// Every extent that stays live throughout, once each, in the file's order.
    pub fn extents(&mut self, image: &Image) -> Result<Vec<Live>> {
        let (mut all, bar) = (Vec::new(), counter("Asking the server"));
        for database in self.databases(image)? {
            let mut cursor = 0;
            loop {
                let (next, page): (u64, Vec<Description>) =
                    self.ask(redis::cmd("DEBUG").arg("EXTENTS").arg(database).arg(cursor))?;
                bar.inc(page.len() as u64);
                for description in page {
                    all.push(self.understand(database, description, image.geometry)?);
                }
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
        let identity = |live: &Live| (live.location.runs.first_page(), live.location.stamp);
        all.sort_unstable_by_key(identity);
        all.dedup_by_key(|live| identity(live));
        Ok(all)
    }

    pub fn extent(
        &mut self,
        database: usize,
        key: &Key,
        geometry: Geometry,
    ) -> Result<Option<Live>> {
        let found: Option<Description> =
            self.ask(redis::cmd("DEBUG").arg("EXTENT").arg(database).arg(&*key.0))?;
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
        Ok(Live { database, key: Key(key.into()), kind, is_swapped, location })
    }

    fn ask<T: FromRedisValue>(&mut self, command: &redis::Cmd) -> Result<T> {
        self.connection.ask(command).map_err(|error| self.error(error.into()))
    }

    fn error(&self, cause: ServerError) -> Error {
        Error::Server { address: self.connection.name.clone(), cause }
    }
}

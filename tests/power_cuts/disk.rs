//! A file system and a swap device in memory, which record their [`Image`] after every change.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::ThreadId;

use pagedis::filesystem::{Access, FileSystem, Handle, OpenFile};
use pagedis::swapfile::{Device, DurableDevice};

use crate::image::{File, Image, Node};

/// What must be there after a cut.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Promise {
    /// The number of the last write that has been acknowledged as durable.
    pub write: u64,
    /// The contents of files that were not loaded, and so must live on under some name.
    pub kept: Vec<Arc<Vec<u8>>>,
    /// What the server is started again with, if the story has its own.
    pub directives: Option<&'static str>,
}

/// The time from one change to the disk until the next.
#[derive(Clone)]
pub struct Step {
    pub change: String,
    pub image: Image,
    /// As of the step's end.
    pub promise: Promise,
}

#[derive(Clone, Default)]
pub struct Faults {
    /// Syncs of this kind report success, and do nothing.
    pub ignored_sync: Option<String>,
    /// Every sync of a folder fails with this error number.
    pub folder_sync_error: Option<i32>,
    /// Every sync of a file of this kind fails.
    pub failing_sync: Option<&'static str>,
    /// While this is locked, a snapshot cannot sync its file.
    pub snapshot_gate: Arc<Mutex<()>>,
    pub has_no_links: bool,
}

#[derive(Default)]
pub struct State {
    pub image: Image,
    pub steps: Vec<Step>,
    pub kinds_of_sync: BTreeSet<String>,
    /// The size of each file whose blocks have been freed, and the thread that waited for that.
    pub freed: Vec<(usize, ThreadId)>,
    handles: BTreeMap<usize, usize>,
    pub promise: Promise,
    pub faults: Faults,
    /// For each folder, what a sync of it would now be for.
    last_changes: BTreeMap<PathBuf, String>,
}

impl State {
    fn record(&mut self, change: String) {
        self.steps.push(Step { change, image: self.image.clone(), promise: self.promise.clone() });
    }

    fn node(&self, path: &Path) -> io::Result<Node> {
        let root = path.parent().is_none().then_some(Node::Folder);
        root.or(self.image.live_names.get(path).copied()).ok_or(ErrorKind::NotFound.into())
    }

    /// Gives `node` the name `path`, and takes away its name `old`, if any.
    fn name(&mut self, verb: &str, path: &Path, node: Node, old: Option<&Path>) -> io::Result<()> {
        let folder = path.parent().unwrap();
        self.node(folder)?;
        let replaced = self.node(path).ok();
        let removal = old.map(|old| (old.into(), None));
        self.image.change_names([(path.into(), Some(node))].into_iter().chain(removal).collect());
        self.free_if_unused(replaced);
        let change = format!("{verb} {}", kind_of(path));
        self.last_changes.insert(folder.into(), change.clone());
        self.record(change);
        Ok(())
    }

    /// Call when a file may have lost its last name or handle.
    fn free_if_unused(&mut self, node: Option<Node>) {
        if let Some(Node::File(index)) = node
            && self.handles.get(&index).is_none_or(|&count| count == 0)
            && !self.image.live_names.values().any(|&named| named == Node::File(index))
        {
            self.freed.push((self.image.files[index].live.len(), std::thread::current().id()));
        }
    }

    fn sync(&mut self, kind: String, make_durable: impl FnOnce(&mut Image)) {
        if self.faults.ignored_sync.as_ref() != Some(&kind) {
            make_durable(&mut self.image);
        }
        self.record(format!("sync {kind}"));
        self.kinds_of_sync.insert(kind);
    }
}

/// A file's name, without what tells it from others of its kind.
fn kind_of(path: &Path) -> &'static str {
    const KINDS: [(&str, &str); 12] = [
        ("temp-", "a temporary file"),
        (".replaced/", "a kept AOF's file"),
        ("dir/appendonly.aof.replaced", "a kept AOF's folder"),
        ("dump.rdb.", "a kept dump"),
        (".replaced", "a retired AOF"),
        (".cut-at-", "a cut tail"),
        (".base.", "a base"),
        (".incr.", "an increment"),
        (".manifest", "the manifest"),
        (".unfinished", "the marker"),
        ("dump.rdb", "the dump"),
        ("appendonlydir", "the AOF's folder"),
    ];
    let path = path.to_str().unwrap();
    KINDS.iter().find(|(part, _)| path.contains(part)).map_or("another file", |(_, kind)| kind)
}

#[derive(Clone)]
pub struct Disk(Arc<Mutex<State>>);

impl Disk {
    pub fn new(image: Image, promise: Promise, faults: Faults) -> Self {
        let mut state = State { image, promise, faults, ..State::default() };
        state.record("start".into());
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// It holds from now on, and so also for a cut before the next change.
    pub fn promise(&self, update: impl FnOnce(&mut Promise)) {
        let state = &mut *self.state();
        update(&mut state.promise);
        state.steps.last_mut().unwrap().promise = state.promise.clone();
    }
}

impl FileSystem for Disk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Handle> {
        let mut state = self.state();
        if access == Access::Create {
            if state.node(path).is_ok() {
                return Err(ErrorKind::AlreadyExists.into());
            }
            state.image.files.push(File::default());
            let node = Node::File(state.image.files.len() - 1);
            state.name("creating", path, node, None)?;
        }
        let node = state.node(path)?;
        if let Node::File(index) = node {
            *state.handles.entry(index).or_default() += 1;
        }
        Ok(Arc::new(Open { disk: self.clone(), path: path.into(), node, is_used: false.into() }))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        if self.exists(path) {
            return Ok(());
        }
        self.state().name("creating", path, Node::Folder, None)
    }

    fn exists(&self, path: &Path) -> bool {
        self.state().node(path).is_ok()
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let state = self.state();
        let paths = state.image.live_names.keys().filter(|path| path.parent() == Some(folder));
        Ok(paths.map(|path| path.file_name().unwrap().into()).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        // The folders could be on two disks.
        assert_eq!(from.parent(), to.parent());
        let mut state = self.state();
        let node = state.node(from)?;
        state.name("renaming", to, node, Some(from))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.state();
        if state.faults.has_no_links {
            return Err(ErrorKind::Unsupported.into());
        }
        let node = state.node(from)?;
        state.name("linking", to, node, None)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        let node = state.node(path)?;
        state.image.change_names(vec![(path.into(), None)]);
        state.free_if_unused(Some(node));
        state.record(format!("removing {}", kind_of(path)));
        Ok(())
    }
}

struct Open {
    disk: Disk,
    /// As of when it was opened.
    path: PathBuf,
    node: Node,
    /// It has been appended to.
    is_used: AtomicBool,
}

impl Open {
    fn index(&self) -> io::Result<usize> {
        match self.node {
            Node::File(index) => Ok(index),
            Node::Folder => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn contents(&self) -> io::Result<Arc<Vec<u8>>> {
        Ok(Arc::clone(&self.disk.state().image.files[self.index()?].live))
    }

    fn edit(&self, edit: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let mut state = self.disk.state();
        edit(Arc::make_mut(&mut state.image.files[self.index()?].live));
        state.record(format!("writing {}", kind_of(&self.path)));
        Ok(())
    }

    /// A temporary file's purpose shows in its contents, its folder and the thread that syncs it.
    fn kind_of_sync(&self) -> io::Result<&'static str> {
        let thread = std::thread::current();
        let is_in_aof_folder = self.path.starts_with("/appendonlydir");
        Ok(match (kind_of(&self.path), self.contents()?.get(..5)) {
            ("an increment", _) if thread.name() == Some("sync") => {
                "an increment, in the background"
            }
            ("an increment", _) if self.is_used.load(Ordering::Relaxed) => "an increment",
            ("an increment", _) => "an increment that has been loaded",
            (_, Some(b"file ")) => "a manifest",
            (_, Some(b"paged")) => "an index",
            (_, Some(b"REDIS")) => match (thread.name() == Some("save"), is_in_aof_folder) {
                (true, true) => "a base",
                (true, false) => "a dump",
                (false, true) => "a primary's dump, as a base",
                (false, false) => "a primary's dump",
            },
            _ => "a cut tail",
        })
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Node::File(index) = self.node {
            let mut state = self.disk.state();
            state.handles.entry(index).and_modify(|count| *count -= 1);
            state.free_if_unused(Some(self.node));
        }
    }
}

impl OpenFile for Open {
    fn length(&self) -> io::Result<u64> {
        Ok(self.contents()?.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        io::Read::read(&mut self.contents()?.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<usize> {
        self.is_used.store(true, Ordering::Relaxed);
        self.edit(|contents| contents.extend(bytes)).map(|()| bytes.len())
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.edit(|contents| contents.truncate(length as usize))
    }

    fn sync(&self) -> io::Result<()> {
        if let Node::File(index) = self.node {
            let kind = self.kind_of_sync()?;
            if std::thread::current().name() == Some("save") {
                let gate = Arc::clone(&self.disk.state().faults.snapshot_gate);
                drop(gate.lock());
            }
            if self.disk.state().faults.failing_sync == Some(kind) {
                return Err(io::Error::from_raw_os_error(libc::EIO));
            }
            self.disk.state().sync(kind.into(), |image| image.files[index].sync());
            return Ok(());
        }
        let mut state = self.disk.state();
        if let Some(number) = state.faults.folder_sync_error {
            return Err(io::Error::from_raw_os_error(number));
        }
        let change = state.last_changes.remove(&self.path).unwrap_or("opening it".into());
        state.sync(format!("the folder, after {change}"), |image| image.sync_folder(&self.path));
        Ok(())
    }

    fn try_lock(&self) -> io::Result<bool> {
        Ok(true)
    }

    fn drop_cached(&self, _: Range<u64>) {}
}

impl DurableDevice for Disk {
    fn is_formatted(&self) -> bool {
        self.state().image.durable_swap_file().is_none()
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.state().image.swap_file.live.len() as u64)
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.edit_swap_file(|contents| contents.resize(length as usize, 0));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.state();
        if state.faults.failing_sync == Some("the swap file") {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        if std::thread::current().name() == Some("save") {
            state.sync("the swap file".into(), |image| image.swap_file.sync());
        } else {
            // These protect no data. They let start-up tell which files belong together.
            state.image.swap_file.sync();
            state.record("sync the swap file's header".into());
        }
        Ok(())
    }
}

impl Disk {
    fn edit_swap_file(&self, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut state = self.state();
        edit(Arc::make_mut(&mut state.image.swap_file.live));
        if state.image.durable_swap_file().is_some() {
            state.record("writing the swap file".into());
        }
    }
}

impl Device for Disk {
    fn as_durable(&self) -> Option<&dyn DurableDevice> {
        Some(self)
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let contents = Arc::clone(&self.state().image.swap_file.live);
        io::Read::read_exact(&mut contents.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn read_if_cached(&self, _: &mut [u8], _: u64) -> io::Result<()> {
        Err(ErrorKind::WouldBlock.into())
    }

    fn announce(&self, _: u64, _: u64) {}

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.edit_swap_file(|contents| {
            let end = offset as usize + bytes.len();
            contents.resize(contents.len().max(end), 0);
            contents[offset as usize..end].copy_from_slice(bytes);
        });
        Ok(())
    }

    /// Like `sync_file_range`, it leaves the writes in the drive's cache.
    fn write_back(&self) -> io::Result<()> {
        Ok(())
    }

    fn punch(&self, offset: u64, length: u64) -> io::Result<()> {
        self.write(&vec![0; length as usize], offset)
    }
}

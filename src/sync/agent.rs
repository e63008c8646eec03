//! Replaces the files and runs the commands. It holds one content at a time.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use super::target::Target;
use super::{CommandError, Error, FileSync, shell};
use crate::client::{Config, Source};

/// Files to update, by their place in the plan, each with its new value if that is at hand.
pub(super) type Work = BTreeMap<usize, Option<Config>>;

#[derive(Default)]
pub(super) struct Pass {
    pub written: Vec<usize>,
    pub failed: BTreeMap<usize, Error>,
}

pub(super) struct Agent<'a> {
    pub plan: &'a FileSync,
    /// The markers on disk which say that a reload is owed.
    markers: Vec<PathBuf>,
}

impl<'a> Agent<'a> {
    pub fn new(plan: &'a FileSync) -> Result<Self, Error> {
        let (mut markers, mut files, mut folders) = (Vec::new(), HashSet::new(), HashSet::new());
        for (_, path) in &plan.files {
            let target = Target::find(path).map_err(|error| Error::File(path.clone(), error))?;
            if !files.insert(target.path.clone()) {
                return Err(Error::SharedFile(path.clone()));
            }
            if folders.insert(target.folder().to_owned()) {
                target.remove_leftovers();
            }
            markers.extend(Some(target.reload_marker()).filter(|marker| marker.exists()));
        }
        Ok(Self { plan, markers })
    }

    pub fn owes_reload(&self) -> bool {
        self.plan.exec.is_some() && !self.markers.is_empty()
    }

    pub fn reload(&mut self) -> Result<(), Error> {
        self.run(&self.plan.exec, &[]).map_err(Error::Reload)?;
        log::info!("reloaded");
        for marker in self.markers.drain(..) {
            // One that stays only costs a needless reload at the next start.
            let _ = fs::remove_file(marker);
        }
        Ok(())
    }

    pub fn update(&mut self, mut work: Work) -> Pass {
        let mut pass = Pass::default();
        while !work.is_empty() {
            let mut rejected_before_a_write = Vec::new();
            let mut rejected = Vec::new();
            for (file, config) in work {
                if self.plan.stop.is_requested() {
                    return pass;
                }
                pass.failed.remove(&file);
                match self.update_file(file, config) {
                    Ok(false) => {}
                    Ok(true) => {
                        pass.written.push(file);
                        rejected_before_a_write.append(&mut rejected);
                    }
                    Err(error) => {
                        rejected.extend(matches!(error, Error::Check(..)).then_some(file));
                        pass.failed.insert(file, error);
                    }
                }
            }
            // A check may have failed for want of a file that came later, such as an include.
            work = rejected_before_a_write.into_iter().map(|file| (file, None)).collect();
        }
        let restored = pass.failed.iter().filter(|&(&file, error)| self.restore(file, error));
        pass.written.extend(restored.map(|(file, _)| file));
        pass
    }

    /// Returns whether the file was written.
    fn update_file(&mut self, file: usize, config: Option<Config>) -> Result<bool, Error> {
        let (client, (key, _)) = (&self.plan.client, &self.plan.files[file]);
        let config = match config {
            Some(config) => config,
            None => (client.get_current(key))
                .map_err(|error| Error::Client(key.clone(), error))?
                .ok_or_else(|| Error::NotFound(key.clone()))?,
        };
        let is_written = self.write(file, &config)?;
        if config.source() == Source::Server {
            client.save_last_good(&config, &self.reader(file));
        }
        Ok(is_written)
    }

    /// Writes a local copy, but only where there is no file: any file may be newer than the copy.
    fn restore(&mut self, file: usize, cause: &Error) -> bool {
        let (client, (key, path)) = (&self.plan.client, &self.plan.files[file]);
        let is_outage = matches!(cause, Error::Client(_, error) if error.is_outage());
        let is_wanted = is_outage || matches!(cause, Error::Check(..));
        if !is_wanted || !Target::find(path).is_ok_and(|target| !target.exists()) {
            return false;
        }
        let copy = client.last_good(key, &self.reader(file));
        let copy = copy.or_else(|| is_outage.then(|| client.get_local(key))?);
        copy.is_some_and(|copy| {
            self.write(file, &copy).inspect_err(|error| log::warn!("{error}")).unwrap_or(false)
        })
    }

    /// The cache keeps copies apart by target folder, since each sync has a check of its own.
    fn reader(&self, file: usize) -> String {
        let path = &self.plan.files[file].1;
        let path = std::path::absolute(path).unwrap_or_default();
        path.parent().unwrap_or(&path).display().to_string()
    }

    fn write(&mut self, file: usize, config: &Config) -> Result<bool, Error> {
        let (key, path) = &self.plan.files[file];
        let on_disk = |error| Error::File(path.clone(), error);
        let (target, content) =
            (Target::prepare(path).map_err(on_disk)?, config.content().as_bytes());
        if target.holds(content).map_err(on_disk)? {
            return Ok(false);
        }
        let candidate = target.stage(content, self.plan.mode).map_err(on_disk)?;
        let candidate_path = target.path_of(&candidate);
        let variables = [
            ("TINACOS_FILE", candidate_path.as_os_str()),
            ("TINACOS_TARGET", target.path.as_os_str()),
            ("TINACOS_NAMESPACE", key.namespace().as_ref()),
            ("TINACOS_GROUP", key.group().as_ref()),
            ("TINACOS_DATA_ID", key.data_id().as_ref()),
        ];
        self.run(&self.plan.check, &variables).map_err(|why| Error::Check(path.clone(), why))?;
        // The debt is on disk before the change is, so no crash can part the two.
        if self.plan.exec.is_some() && self.markers.is_empty() {
            target.write_reload_marker().map_err(on_disk)?;
            self.markers.push(target.reload_marker());
        }
        candidate.commit().map_err(on_disk)?;
        log::info!("wrote {key} to {} from the {}", path.display(), config.source());
        Ok(true)
    }

    fn run(&self, script: &Option<String>, vars: &[(&str, &OsStr)]) -> Result<(), CommandError> {
        let Some(script) = script else { return Ok(()) };
        shell::run(script, vars, self.plan.timeout, &self.plan.stop)
    }
}

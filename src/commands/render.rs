//! `matrix render`: reports from a results.json. It runs nothing.

use std::path::PathBuf;

use clap::Args;

use crate::exit::Exit;
use crate::load::document::Node;
use crate::load::problem::Problem;
use crate::load::{self, Request, source};
use crate::model::origin::Origin;
use crate::model::project::Project;
use crate::model::results::Results;
use crate::model::settings::FORMATS;
use crate::pages::{self, Rendered};
use crate::report;
use crate::{files, print};

#[derive(Args)]
pub struct Arguments {
    /// A results.json, or its folder [default: the `out` setting, or results/]
    results: Option<PathBuf>,
    /// Print this template, a file or a built-in one, in place of writing the pages
    #[arg(long, conflicts_with = "format")]
    template: Option<String>,
    /// Print this format in place of writing the pages
    #[arg(long, value_parser = FORMATS.to_vec(), ignore_case = true)]
    format: Option<String>,
    /// Write the template or format to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show the evidence in full, and in a table the whole grid
    #[arg(long, short)]
    verbose: bool,
}

pub fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let mut project = load::project(&Request::default())?;
    let path = match arguments.results {
        Some(path) => path,
        None => usual_results(&project)?,
    };
    let results = load::results::read(&path)?;
    let text = match (arguments.template, arguments.format) {
        (Some(template), _) => {
            let node = Node::from_text(template, &Origin::named("--template"));
            let name = load::pages::template(&node, &mut project.templates)?;
            report::for_its_reader(&name, &results, &project.templates, arguments.verbose)
        }
        (None, Some(format)) => {
            let screen = report::terminal::Screen { verbose: arguments.verbose, command: None };
            report::format(&format.to_lowercase(), &results, &project.templates, &screen)
        }
        (None, None) if arguments.output.is_some() => {
            return Err(Problem::new("--output needs --template or --format").into());
        }
        (None, None) => return write_pages(&project, &results),
    };
    let text = text.map_err(Problem::new)?;
    match arguments.output {
        Some(path) => files::write_all(&[(path, anstream::adapter::strip_str(&text).to_string())])?,
        None => print::result(text)?,
    }
    Ok(Exit::AsExpected)
}

fn usual_results(project: &Project) -> Result<PathBuf, Problem> {
    let mut folders = Vec::from_iter(project.settings.out.clone());
    folders.extend([project.root.join("results"), ".".into()]);
    folders.into_iter().find(|folder| folder.join("results.json").exists()).ok_or_else(|| {
        Problem::new("there is no results.json to render")
            .fix("make one with `matrix run --out results`, or name one")
    })
}

fn write_pages(project: &Project, results: &Results) -> anyhow::Result<Exit> {
    if project.pages.is_empty() {
        return Err(Problem::new("this project has no pages")
            .fix("add [[pages]] to matrix.toml, or use --template or --format")
            .into());
    }
    let mut texts = Vec::new();
    let mut exit = Exit::AsExpected;
    for page in &project.pages {
        match pages::render(page, results, project).map_err(Problem::new)? {
            Rendered::Text(text) => texts.push((&page.output, text)),
            Rendered::Partial(why) | Rendered::Outdated(why) => {
                print::say(format!("{} was not written, since {why}", source::shown(&page.output)));
                exit = Exit::NotMeasured;
            }
        }
    }
    files::write_all(&texts)?;
    texts.iter().for_each(|(path, _)| print::say(format!("Wrote {}", source::shown(path))));
    Ok(exit)
}

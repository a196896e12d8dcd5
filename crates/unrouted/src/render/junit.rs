//! A report as JUnit XML: a test case for each finding, each gap, and the check itself.
//!
//! A *gap* is something that the check could not read or decide.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use unrouted_core::{Finding, Gap, Report, Severity};

use super::check::{coverage, full_text, place};

/// A finding whose severity is below `threshold` is a skipped case, and not a failure.
pub(crate) fn write(out: &mut dyn Write, report: &Report, threshold: Severity) -> io::Result<()> {
    let mut suite = TestSuite::new("unrouted");
    suite.add_test_case(case_for_check(report));
    for finding in &report.findings {
        suite.add_test_case(case_for_finding(finding, threshold));
    }
    for gap in &report.gaps {
        suite.add_test_case(case_for_gap(gap));
    }

    let mut junit = quick_junit::Report::new("unrouted");
    junit.add_test_suite(suite);
    let xml = junit.to_string().map_err(io::Error::other)?;
    out.write_all(xml.as_bytes())
}

/// This case always passes, so that a healthy broker does not give an empty suite.
fn case_for_check(report: &Report) -> TestCase {
    let mut case = TestCase::new("the broker was examined", TestCaseStatus::success());
    case.set_classname("unrouted")
        .set_system_out(coverage(report));
    case
}

fn case_for_finding(finding: &Finding, threshold: Severity) -> TestCase {
    let mut status = if finding.severity >= threshold {
        TestCaseStatus::non_success(NonSuccessKind::Failure)
    } else {
        TestCaseStatus::skipped()
    };
    status
        .set_message(&finding.message)
        .set_type(finding.rule)
        .set_description(full_text(finding));
    let mut case = TestCase::new(format!("{}: {}", place(finding), finding.message), status);
    case.set_classname(format!("unrouted.{}", finding.rule));
    case
}

/// A gap is an error and not a skip, so that no dashboard shows green for what was not checked.
fn case_for_gap(gap: &Gap) -> TestCase {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(&gap.message);
    let mut case = TestCase::new(&gap.message, status);
    case.set_classname("unrouted.not-examined");
    case
}

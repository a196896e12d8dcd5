//! A report as JUnit XML: a case for each finding and each gap, and one for the check itself.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use unrouted_core::{Report, Severity};

pub(crate) fn write(out: &mut dyn Write, report: &Report, threshold: Severity) -> io::Result<()> {
    let mut suite = TestSuite::new("unrouted");
    let mut examined = TestCase::new("the broker was examined", TestCaseStatus::success());
    examined
        .set_classname("unrouted")
        .set_system_out(super::check::coverage(report));
    suite.add_test_case(examined);
    for finding in &report.findings {
        let fails = finding.severity >= threshold;
        let mut status = if fails {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        } else {
            TestCaseStatus::skipped()
        };
        status
            .set_message(&finding.message)
            .set_type(finding.rule)
            .set_description(super::check::in_full(finding));
        let mut case = TestCase::new(
            format!("{}: {}", super::check::place(finding), finding.message),
            status,
        );
        case.set_classname(format!("unrouted.{}", finding.rule));
        suite.add_test_case(case);
    }
    // An error and not a skip, so that no dashboard shows green for what was not read.
    for gap in &report.gaps {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(&gap.message);
        let mut case = TestCase::new(&gap.message, status);
        case.set_classname("unrouted.not-examined");
        suite.add_test_case(case);
    }
    let mut junit = quick_junit::Report::new("unrouted");
    junit.add_test_suite(suite);
    out.write_all(junit.to_string().map_err(io::Error::other)?.as_bytes())
}

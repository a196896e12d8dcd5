//! How exact a time is. `14:02` stands for a whole minute, and `14:02:30` for a whole second.

use super::ms_to_rfc3339;

const SECOND_MS: i64 = 1000;
const MINUTE_MS: i64 = 60_000;

/// From one millisecond since 1970 to another, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Period {
    pub(crate) from_ms: i64,
    pub(crate) until_ms: i64,
    /// The length that the time was written with. The period may have been cut since.
    written_ms: i64,
}

impl Period {
    pub(crate) fn instant(time_ms: i64) -> Self {
        Self::of_length(time_ms, 1)
    }

    /// `time` is in seconds since 1970.
    pub(crate) fn second(time: i64) -> Self {
        Self::of_length(time.max(0).saturating_mul(SECOND_MS), SECOND_MS)
    }

    fn of_length(from_ms: i64, written_ms: i64) -> Self {
        Self {
            from_ms,
            until_ms: from_ms.saturating_add(written_ms - 1),
            written_ms,
        }
    }

    /// The period that `text` stands for, which has been parsed as the second `time`.
    pub(super) fn written_as(text: &str, time: i64) -> Self {
        let second = Self::second(time);
        let text = text.trim();
        if let Ok(number) = text.parse::<f64>() {
            let is_milliseconds = number >= time as f64 + 1.0;
            return match text.split_once('.') {
                _ if is_milliseconds => Self::instant(number as i64),
                Some((_, fraction)) => Self::instant(second.from_ms + milliseconds(fraction)),
                None => second,
            };
        }
        // The first colon is followed by the minutes, and perhaps by the seconds and a fraction.
        let after_minutes = text.split_once(':').and_then(|(_, rest)| rest.get(2..));
        let Some(seconds) = after_minutes.and_then(|rest| rest.strip_prefix(':')) else {
            // The compact form 20260301T021430Z has seconds without a colon.
            let length = if time % 60 == 0 { MINUTE_MS } else { SECOND_MS };
            return Self::of_length(second.from_ms, length);
        };
        match seconds
            .get(2..)
            .and_then(|rest| rest.strip_prefix(['.', ',']))
        {
            Some(fraction) => Self::instant(second.from_ms + milliseconds(fraction)),
            None => second,
        }
    }

    pub(crate) fn is_second(self) -> bool {
        self.written_ms == SECOND_MS
    }

    pub(crate) fn starting_at(self, from_ms: i64) -> Self {
        Self { from_ms, ..self }
    }

    /// Leaves out the part that has not happened yet.
    pub(crate) fn up_to(self, now_ms: i64) -> Self {
        let until_ms = self.until_ms.min(now_ms).max(self.from_ms);
        Self { until_ms, ..self }
    }

    /// Such as `the second from 2026-03-01T02:14:00Z`.
    pub(crate) fn describe(self) -> String {
        let unit = match self.written_ms {
            MINUTE_MS => "minute",
            SECOND_MS => "second",
            _ => return ms_to_rfc3339(self.from_ms),
        };
        let start_ms = self.from_ms - self.from_ms % SECOND_MS;
        format!("the {unit} from {}", ms_to_rfc3339(start_ms))
    }
}

/// The thousandths in the digits that follow a decimal point.
fn milliseconds(fraction: &str) -> i64 {
    let digits = fraction.bytes().take_while(u8::is_ascii_digit);
    let three = digits.chain([b'0'; 3]).take(3);
    three.fold(0, |number, digit| number * 10 + i64::from(digit - b'0'))
}

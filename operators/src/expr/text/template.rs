//! Reads the templates of `printf` and `format`.

/// Of a field, and of its precision.
const MAX_WIDTH: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    /// `%-8.2f`
    Percent,
    /// `{:<8.2f}`
    Braces,
}

pub(super) enum Piece<'a> {
    Plain(&'a str),
    Field(Field),
}

/// How to write one value.
#[derive(Default)]
pub(super) struct Field {
    /// Counts from 1.
    pub arg: usize,
    pub fill: Option<char>,
    /// `<`, `^` or `>`.
    pub align: Option<char>,
    /// What stands before a number that is not negative.
    pub plus: Option<char>,
    pub alternate: bool,
    pub zeros: bool,
    pub width: usize,
    pub thousands: Option<char>,
    pub precision: Option<usize>,
    pub kind: Option<char>,
}

impl Syntax {
    /// The pieces, or else the template from where it cannot be read.
    pub(super) fn parse(self, mut template: &str) -> Result<Vec<Piece<'_>>, &str> {
        let marks: &[char] = match self {
            Syntax::Percent => &['%'],
            Syntax::Braces => &['{', '}'],
        };
        let (mut pieces, mut fields) = (Vec::new(), 0);
        while let Some(start) = template.find(marks) {
            let (mark, rest) = template[start..].split_at(1);
            pieces.push(Piece::Plain(&template[..start]));
            if let Some(rest) = rest.strip_prefix(mark) {
                pieces.push(Piece::Plain(mark));
                template = rest;
                continue;
            }
            fields += 1;
            let mut cursor = Cursor(rest);
            let field = match mark {
                "%" => cursor.percent(fields),
                "{" => cursor.braces(fields),
                _ => None,
            };
            let fits = |field: &Field| field.width.max(field.precision.unwrap_or(0)) <= MAX_WIDTH;
            pieces.push(Piece::Field(field.filter(fits).ok_or(&template[start..])?));
            template = cursor.0;
        }
        pieces.push(Piece::Plain(template));
        Ok(pieces)
    }
}

/// The template that is left to read.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn percent(&mut self, arg: usize) -> Option<Field> {
        let mut field = Field {
            arg,
            align: Some('>'),
            ..Field::default()
        };
        let mut ahead = *self;
        if let (Some(arg @ 1..), Some(_)) = (ahead.number(), ahead.one_of("$")) {
            (field.arg, *self) = (arg, ahead);
        }
        while let Some(flag) = self.one_of("-+ #0,_") {
            match flag {
                '-' => field.align = Some('<'),
                '+' | ' ' => field.plus = field.plus.max(Some(flag)),
                '#' => field.alternate = true,
                '0' => field.zeros = true,
                _ => field.thousands = Some(flag),
            }
        }
        field.width = self.number().unwrap_or(0);
        field.precision = self.one_of(".").map(|_| self.number().unwrap_or(0));
        // C's sizes mean nothing here.
        while self.one_of("hlL").is_some() {}
        field.kind = Some(self.one_of("sdiuxXobcfFeEgG")?);
        Some(field)
    }

    fn braces(&mut self, arg: usize) -> Option<Field> {
        let arg = self.number().map_or(arg, |index| index.saturating_add(1));
        let mut field = Field {
            arg,
            ..Field::default()
        };
        if self.one_of(":").is_some() {
            let mut ahead = self.0.chars();
            if let (Some(fill), Some('<' | '^' | '>')) = (ahead.next(), ahead.next())
                && fill != '}'
            {
                (field.fill, self.0) = (Some(fill), &self.0[fill.len_utf8()..]);
            }
            field.align = self.one_of("<^>");
            field.plus = self.one_of("+ -").filter(|sign| *sign != '-');
            field.alternate = self.one_of("#").is_some();
            field.thousands = self.one_of(",_");
            field.zeros = self.one_of("0").is_some();
            field.width = self.number().unwrap_or(0);
            field.thousands = field.thousands.or_else(|| self.one_of(",_"));
            if self.one_of(".").is_some() {
                field.precision = Some(self.number()?);
            }
            field.kind = self.one_of("sdxXobcfFeEgG");
        }
        self.one_of("}").map(|_| field)
    }

    fn one_of(&mut self, wanted: &str) -> Option<char> {
        let next = self.0.chars().next().filter(|c| wanted.contains(*c))?;
        self.0 = &self.0[next.len_utf8()..];
        Some(next)
    }

    fn number(&mut self) -> Option<usize> {
        let digits;
        (digits, self.0) = self
            .0
            .split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
    }
}

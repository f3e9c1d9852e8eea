//! One set of names for every layout that the NYC Taxi and Limousine Commission has published.

/// Each name, with the columns that it stands for, best first.
pub const NAMES: [(&str, &[&str]); 17] = [
    (
        "pickup_time",
        &[
            "tpep_pickup_datetime",
            "lpep_pickup_datetime",
            "pickup_datetime",
            "trip_pickup_datetime",
            "pickup_date",
        ],
    ),
    (
        "dropoff_time",
        &[
            "tpep_dropoff_datetime",
            "lpep_dropoff_datetime",
            "dropoff_datetime",
            "trip_dropoff_datetime",
        ],
    ),
    ("pickup_zone", &["pulocationid", "locationid"]),
    ("dropoff_zone", &["dolocationid"]),
    ("pickup_lon", &["pickup_longitude", "start_lon"]),
    ("pickup_lat", &["pickup_latitude", "start_lat"]),
    ("dropoff_lon", &["dropoff_longitude", "end_lon"]),
    ("dropoff_lat", &["dropoff_latitude", "end_lat"]),
    ("passengers", &["passenger_count"]),
    ("distance", &["trip_distance", "trip_miles"]),
    ("fare", &["fare_amount", "fare_amt", "base_passenger_fare"]),
    ("tip", &["tip_amount", "tip_amt", "tips"]),
    ("tolls", &["tolls_amount", "tolls_amt"]),
    ("total", &["total_amount", "total_amt"]),
    ("payment", &["payment_type"]),
    // The 2018 for-hire files fill `dispatching_base_number` and leave the shorter name empty.
    (
        "vendor",
        &[
            "vendorid",
            "vendor_id",
            "vendor_name",
            "hvfhs_license_num",
            "dispatching_base_number",
            "dispatching_base_num",
        ],
    ),
    ("taxi", &["medallion"]),
];

/// The names that hold timestamps, the usual event time first.
pub const TIMES: [&str; 2] = ["dropoff_time", "pickup_time"];

/// The columns of the DEBS 2015 Grand Challenge file, which has no header.
pub(crate) const DEBS_COLUMNS: [&str; 17] = [
    "medallion",
    "hack_license",
    "pickup_datetime",
    "dropoff_datetime",
    "trip_time_in_secs",
    "trip_distance",
    "pickup_longitude",
    "pickup_latitude",
    "dropoff_longitude",
    "dropoff_latitude",
    "payment_type",
    "fare_amount",
    "surcharge",
    "mta_tax",
    "tip_amount",
    "tolls_amount",
    "total_amount",
];

/// The columns that `name` stands for.
pub fn spellings(name: &str) -> &'static [&'static str] {
    let entry = NAMES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
    entry.map_or(&[], |(_, spellings)| spellings)
}

/// The names that a file with these columns gains.
pub(crate) fn added_names(columns: &[String]) -> impl Iterator<Item = &'static str> {
    let has = |name: &str| {
        columns
            .iter()
            .any(|column| column.eq_ignore_ascii_case(name))
    };
    NAMES
        .iter()
        .filter(move |(name, spellings)| {
            !has(name) && spellings.iter().any(|spelling| has(spelling))
        })
        .map(|(name, _)| *name)
}

/// Whether any of these columns is a time under one of the TLC's own names.
pub(crate) fn has_trip_times(columns: &[String]) -> bool {
    let mut published = TIMES.into_iter().flat_map(spellings);
    published.any(|name| {
        columns
            .iter()
            .any(|column| column.eq_ignore_ascii_case(name))
    })
}

//! How many bytes a copy of some rows would take, whatever buffers they share now.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

fn span<T: OffsetSizeTrait>(offsets: &[T], rows: &Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}

fn bytes_of(column: &dyn Array, rows: Range<usize>) -> usize {
    let count = rows.len();
    let of_views = |views: &[u128]| views[rows.clone()].iter().map(|view| 16 + *view as u32 as usize).sum::<usize>();
    match column.data_type() {
        kind if let Some(width) = kind.primitive_width() => count * width,
        DataType::Null | DataType::Boolean => count,
        DataType::Utf8 => 4 * count + span(column.as_string::<i32>().offsets(), &rows).len(),
        DataType::Binary => 4 * count + span(column.as_binary::<i32>().offsets(), &rows).len(),
        DataType::LargeUtf8 => 8 * count + span(column.as_string::<i64>().offsets(), &rows).len(),
        DataType::LargeBinary => 8 * count + span(column.as_binary::<i64>().offsets(), &rows).len(),
        DataType::Utf8View => of_views(column.as_string_view().views()),
        DataType::BinaryView => of_views(column.as_binary_view().views()),
        _ if let Some(lists) = column.as_list_opt::<i32>() => {
            4 * count + bytes_of(lists.values(), span(lists.offsets(), &rows))
        }
        _ if let Some(lists) = column.as_list_opt::<i64>() => {
            8 * count + bytes_of(lists.values(), span(lists.offsets(), &rows))
        }
        _ if let Some(maps) = column.as_map_opt() => 4 * count + bytes_of(maps.entries(), span(maps.offsets(), &rows)),
        _ if let Some(records) = column.as_struct_opt() => {
            records.columns().iter().map(|member| bytes_of(member, rows.clone())).sum()
        }
        _ => column.get_buffer_memory_size() / column.len().max(1) * count,
    }
}

pub fn column_bytes(column: &ArrayRef) -> usize {
    bytes_of(column, 0..column.len())
}

pub fn batch_bytes(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(column_bytes).sum()
}

/// That of its largest value.
pub fn widest(column: &ArrayRef) -> usize {
    match column.as_string_opt::<i32>() {
        Some(texts) => 4 + texts.offsets().lengths().max().unwrap_or(0),
        None if let Some(width) = column.data_type().primitive_width() => width,
        None => (0..column.len()).map(|row| bytes_of(column, row..row + 1)).max().unwrap_or(0),
    }
}

/// For each row, once it is made a column.
pub fn value_bytes(value: &ScalarValue) -> usize {
    match value {
        ScalarValue::List(list) => bytes_of(list.as_ref(), 0..1),
        ScalarValue::Struct(record) => bytes_of(record.as_ref(), 0..1),
        _ if let Some(width) = value.data_type().primitive_width() => width,
        _ => 4 + value.size().saturating_sub(size_of::<ScalarValue>()),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::ListArray;
    use arrow::datatypes::Int64Type;

    use super::*;

    #[test]
    fn a_slice_of_lists_counts_only_its_own_items() {
        let lists = [1_000, 2, 3].map(|length| Some(vec![Some(0); length]));
        let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists));
        assert_eq!(column_bytes(&lists.slice(1, 2)), 2 * 4 + 5 * 8);
        assert_eq!(widest(&lists.slice(1, 2)), 4 + 3 * 8);
    }
}

export * from '../store/faults/jobs.js';
